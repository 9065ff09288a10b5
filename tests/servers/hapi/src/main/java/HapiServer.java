import ca.uhn.fhir.batch2.api.IJobMaintenanceService;
import ca.uhn.fhir.batch2.jobs.config.Batch2JobsConfig;
import ca.uhn.fhir.batch2.jobs.export.BulkDataExportProvider;
import ca.uhn.fhir.context.FhirContext;
import ca.uhn.fhir.context.support.IValidationSupport;
import ca.uhn.fhir.jpa.api.config.JpaStorageSettings;
import ca.uhn.fhir.jpa.api.config.ThreadPoolFactoryConfig;
import ca.uhn.fhir.jpa.api.dao.IFhirSystemDao;
import ca.uhn.fhir.jpa.batch2.JpaBatch2Config;
import ca.uhn.fhir.jpa.config.HapiJpaConfig;
import ca.uhn.fhir.jpa.config.r4.JpaR4Config;
import ca.uhn.fhir.jpa.config.util.HapiEntityManagerFactoryUtil;
import ca.uhn.fhir.jpa.model.config.PartitionSettings;
import ca.uhn.fhir.jpa.model.config.SubscriptionSettings;
import ca.uhn.fhir.jpa.model.dialect.HapiFhirH2Dialect;
import ca.uhn.fhir.jpa.provider.JpaCapabilityStatementProvider;
import ca.uhn.fhir.jpa.provider.JpaSystemProvider;
import ca.uhn.fhir.jpa.search.DatabaseBackedPagingProvider;
import ca.uhn.fhir.jpa.subscription.channel.config.SubscriptionChannelConfig;
import ca.uhn.fhir.rest.api.EncodingEnum;
import ca.uhn.fhir.rest.server.RestfulServer;
import ca.uhn.fhir.rest.server.provider.ResourceProviderFactory;
import ca.uhn.fhir.rest.server.util.ISearchParamRegistry;
import jakarta.persistence.EntityManagerFactory;
import jakarta.servlet.DispatcherType;
import jakarta.servlet.Filter;
import jakarta.servlet.http.HttpServletResponse;
import jakarta.servlet.http.HttpServletResponseWrapper;
import java.util.EnumSet;
import java.util.Map;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
import javax.sql.DataSource;
import org.apache.commons.dbcp2.BasicDataSource;
import org.eclipse.jetty.ee10.servlet.ServletContextHandler;
import org.eclipse.jetty.ee10.servlet.ServletHolder;
import org.eclipse.jetty.server.HttpConfiguration;
import org.eclipse.jetty.server.HttpConnectionFactory;
import org.eclipse.jetty.server.Server;
import org.eclipse.jetty.server.ServerConnector;
import org.springframework.beans.factory.config.ConfigurableListableBeanFactory;
import org.springframework.context.ApplicationContext;
import org.springframework.context.annotation.AnnotationConfigApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.context.annotation.Import;
import org.springframework.context.annotation.Primary;
import org.springframework.orm.jpa.JpaTransactionManager;
import org.springframework.orm.jpa.LocalContainerEntityManagerFactoryBean;

/** HAPI FHIR's R4 JPA server on loopback, over a database that ends with the process. */
@Configuration
@Import({
    JpaR4Config.class,
    HapiJpaConfig.class,
    JpaBatch2Config.class,
    Batch2JobsConfig.class,
    // Unused by the tests, but the storage beans cannot be wired without them.
    SubscriptionChannelConfig.class,
    ThreadPoolFactoryConfig.class
})
public class HapiServer {
    public static void main(String[] args) {
        try {
            int port = Integer.parseInt(args[0]);
            var beans = new AnnotationConfigApplicationContext(HapiServer.class);
            // By itself, HAPI moves an export on to its next step once a minute.
            var jobs = beans.getBean(IJobMaintenanceService.class);
            Executors.newSingleThreadScheduledExecutor()
                    .scheduleWithFixedDelay(jobs::runMaintenancePass, 1, 1, TimeUnit.SECONDS);
            listen(port, fhirServlet(beans));
        } catch (Throwable failure) {
            failure.printStackTrace();
            // HAPI's scheduler threads would keep a server that never started alive.
            System.exit(1);
        }
    }

    private static RestfulServer fhirServlet(ApplicationContext beans) {
        var paging = beans.getBean(DatabaseBackedPagingProvider.class);
        paging.setDefaultPageSize(20);
        paging.setMaximumPageSize(500);

        var fhir = new RestfulServer(beans.getBean(FhirContext.class));
        fhir.setDefaultResponseEncoding(EncodingEnum.JSON);
        fhir.setPagingProvider(paging);
        fhir.registerProviders(beans.getBean(ResourceProviderFactory.class).createProviders());
        fhir.registerProvider(beans.getBean(JpaSystemProvider.class));
        fhir.registerProvider(beans.getBean(BulkDataExportProvider.class));
        fhir.setServerConformanceProvider(new JpaCapabilityStatementProvider(
                fhir,
                beans.getBean(IFhirSystemDao.class),
                beans.getBean(JpaStorageSettings.class),
                beans.getBean(ISearchParamRegistry.class),
                beans.getBean(IValidationSupport.class)));
        return fhir;
    }

    private static void listen(int port, RestfulServer fhir) throws Exception {
        // Long code lists overflow Jetty's default of 8 kB for URL and headers together.
        var http = new HttpConfiguration();
        http.setRequestHeaderSize(32 * 1024);

        var jetty = new Server();
        var connector = new ServerConnector(jetty, new HttpConnectionFactory(http));
        connector.setHost("127.0.0.1");
        connector.setPort(port);
        jetty.addConnector(connector);

        // Initialised during start, so that the first answer means the server is ready.
        var servlet = new ServletHolder(fhir);
        servlet.setInitOrder(0);
        var handler = new ServletContextHandler();
        handler.addServlet(servlet, "/fhir/*");
        handler.addFilter(shortWaits(), "/fhir/*", EnumSet.of(DispatcherType.REQUEST));
        jetty.setHandler(handler);
        jetty.start();
    }

    /** HAPI always tells whoever polls an export to wait two minutes. */
    private static Filter shortWaits() {
        return (request, response, chain) -> chain.doFilter(
                request, new HttpServletResponseWrapper((HttpServletResponse) response) {
                    @Override
                    public void addHeader(String name, String value) {
                        super.addHeader(name, name.equals("Retry-After") ? "1" : value);
                    }
                });
    }

    @Bean
    public JpaStorageSettings storageSettings() {
        var settings = new JpaStorageSettings();
        settings.setEnforceReferentialIntegrityOnWrite(true);
        settings.setEnforceReferentialIntegrityOnDelete(true);
        settings.setAllowExternalReferences(true);
        settings.setAllowMultipleDelete(true);
        // Left on, as on real servers: a repeated search gets the same matches for 60 s,
        // unless it is sent with Cache-Control: no-cache.
        settings.setReuseCachedSearchResultsForMillis(60_000L);
        return settings;
    }

    @Bean
    public PartitionSettings partitionSettings() {
        return new PartitionSettings();
    }

    @Bean
    public SubscriptionSettings subscriptionSettings() {
        return new SubscriptionSettings();
    }

    @Bean
    public DataSource dataSource() {
        var pool = new BasicDataSource();
        pool.setUrl("jdbc:h2:mem:fhir;DB_CLOSE_DELAY=-1;DB_CLOSE_ON_EXIT=FALSE");
        // A search holds several connections, so parallel ones could exhaust the default 8.
        pool.setMaxTotal(64);
        return pool;
    }

    @Bean
    public LocalContainerEntityManagerFactoryBean entityManagerFactory(
            ConfigurableListableBeanFactory beans, FhirContext context, JpaStorageSettings settings) {
        var factory = HapiEntityManagerFactoryUtil.newEntityManagerFactory(beans, context, settings);
        factory.setDataSource(dataSource());
        factory.setJpaPropertyMap(Map.of(
                "hibernate.dialect", HapiFhirH2Dialect.class.getName(),
                "hibernate.hbm2ddl.auto", "create-only",
                "hibernate.search.enabled", "false"));
        return factory;
    }

    @Bean
    @Primary
    public JpaTransactionManager transactionManager(EntityManagerFactory factory) {
        return new JpaTransactionManager(factory);
    }
}
